"""What the ops do whose names are not NumPy's, for a reader of a drawing."""

# Shown on the node, where the op's own name would say too little.
LABELS = {
    "pick": "pick from rows",
    "place": "place in rows",
    "sum_pool": "window sums",
    "sum_unpool": "spread over windows",
    "binary_cross_entropy_with_logits": "BCE with logits",
    "binary_cross_entropy": "BCE",
}

# Ops whose last input is a setting, by that setting's name.
LAST_INPUTS = {"huber": "δ", "leaky_relu": "slope", "elu": "alpha"}

# On the page: what an op computes, and what it does with the upstream gradient g.
MEANINGS = {
    "linear": ("x @ weight.T + bias.", "x gets g @ weight, and the weight gets g.T @ x."),
    "conv2d": (
        "Each filter's dot product with each window of the image.",
        "Each window gets its g times the filter, and the filter gets each g times its window.",
    ),
    "relu": ("max(x, 0).", "g passes where x > 0, and is 0 elsewhere."),
    "relu6": ("min(max(x, 0), 6).", "g passes where 0 < x < 6, and is 0 elsewhere."),
    "leaky_relu": ("x where x > 0, and slope · x elsewhere.", "g where x > 0, or slope · g."),
    "elu": ("x where x > 0, or alpha · (exp(x) − 1).", "g where x > 0, or g · alpha · exp(x)."),
    "gelu": (
        "x · Φ(x), where Φ is the standard normal distribution function.",
        "g · (Φ(x) + x · φ(x)), where φ is the standard normal density.",
    ),
    "silu": ("x · s, where s = sigmoid(x).", "g · s · (1 + x · (1 − s))."),
    "sigmoid": ("y = 1 / (1 + exp(−x)).", "g · y · (1 − y)."),
    "softplus": ("log(1 + exp(x)).", "g · sigmoid(x)."),
    "softmax": ("y = exp(x) / sum(exp(x)), along an axis.", "y · (g − sum(g · y))."),
    "log_softmax": ("x − log(sum(exp(x))), along an axis.", "g − softmax(x) · sum(g)."),
    "dropout": (
        "Zeroes random elements, and scales the rest up to keep the mean.",
        "g is zeroed and scaled in the same places.",
    ),
    "max_pool": ("The largest pixel of each window.", "Only that pixel gets the window's g."),
    "sum_pool": (
        "The sum of each window. Average pooling then divides by the number of its pixels.",
        "Every pixel of a window gets the window's g.",
    ),
    "sum_unpool": ("Adds each value to every pixel of its window.", "Each window's sum of g."),
    "batch_norm": (
        "(x − mean) / sqrt(variance + eps) · weight + bias, for each channel.",
        "The bias gets the sum of g, and the weight that of g times the standardised x.",
    ),
    "layer_norm": (
        "u · weight + bias, where u = (x − mean) / s and s = sqrt(variance + eps) in each sample.",
        "With h = g · weight, x gets (h − mean(h) − u · mean(h · u)) / s.",
    ),
    "lstm_cell": (
        "The first two inputs add up to the gates i, f, g and o. The new c is f · c + i · g, and "
        "h is o · tanh(c). The result holds h at [0] and c at [1].",
        "The old c gets the new c's gradient times the forget gate f, so it can last many steps.",
    ),
    "pick": (
        "Takes the given columns from each row, such as each sample's label.",
        "Only the picked elements get a gradient.",
    ),
    "place": (
        "Adds values into the given columns of rows of zeros.",
        "Each value gets the g of its place.",
    ),
    "cross_entropy": (
        "−log(softmax(logits)[label]) for each row, by default averaged over the rows.",
        "g · (softmax(logits) − one-hot label), divided by the number of rows for a mean.",
    ),
    "binary_cross_entropy": (
        "−t · log(p) − (1 − t) · log(1 − p), for a probability p and a target t.",
        "p gets g · (p − t) / (p · (1 − p)).",
    ),
    "binary_cross_entropy_with_logits": (
        "−t · log(p) − (1 − t) · log(1 − p), for p = sigmoid(x) and a target t.",
        "x gets g · (p − t).",
    ),
    "squared_error": ("d², where d = prediction − target.", "The prediction gets g · 2d."),
    "huber": (
        "d² / 2 for d = prediction − target within ±δ, and δ · (|d| − δ / 2) beyond.",
        "The prediction gets g · d, with d clipped to ±δ.",
    ),
}
