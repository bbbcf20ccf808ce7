"""Whole models and their training steps, as users write them, once for us and for PyTorch.

Each function takes a `Library` and gives the step, which returns its loss, and four batches.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Batches = list[tuple[np.ndarray, ...]]
Training = tuple[Callable[..., Any], Batches]

GPT = {"words": 256, "width": 128, "heads": 4, "layers": 4, "batch": 16, "length": 64}
LSTM = {"words": 2000, "width": 200, "layers": 2, "batch": 20, "length": 35}
GPT_RATE, GPT_CLIP, LSTM_RATE, LSTM_CLIP = 1e-3, 1.0, 1.0, 0.25


class Library(NamedTuple):
    nn: Any
    xp: Any  # numpy or torch, for the functions that they spell alike
    optimizer: Callable[..., Any]  # from a class name and the class's arguments
    prepared: Callable[[Any], Any]  # gives a module its `initial_weight`s, and may compile it


def initial_weight(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The same values for a parameter in every library."""
    if len(shape) == 1:
        return np.full(shape, name.endswith("weight"), np.float32)
    noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    return noise if name == "words.weight" else noise / np.float32(np.prod(shape[1:])) ** 0.5


def drawn(draw: Callable[[np.random.Generator], tuple[np.ndarray, ...]]) -> Batches:
    return [draw(np.random.default_rng(seed)) for seed in range(4)]


def tokens(words: int, *shape: int) -> Batches:
    """Some words are common, as in a text, so that even four steps lower the loss."""
    return drawn(lambda rng: tuple((words * rng.random((2, *shape)) ** 8).astype(np.int64)))


def descending(
    lib: Library, model: Any, optimizer: Any, loss_of: Callable[..., Any], clip: float = 0
) -> Callable[..., Any]:
    def step(*batch: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        if clip:
            lib.nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        return loss

    return step


def next_word_loss(lib: Library, model: Any) -> Callable[..., Any]:
    def loss_of(x: Any, y: Any) -> Any:
        logits = model(x)
        return lib.nn.functional.cross_entropy(logits.reshape(-1, logits.shape[-1]), y.reshape(-1))

    return loss_of


def transformer_block(nn: Any, width: int, heads: int, is_causal: bool) -> Any:
    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm_1, self.norm_2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

        def forward(self, x: Any) -> Any:
            qkv = self.qkv(self.norm_1(x)).reshape(*x.shape[:2], 3, heads, -1)
            q, k, v = (qkv[:, :, i].swapaxes(1, 2) for i in range(3))
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
            x = x + self.merge(mixed.swapaxes(1, 2).reshape(x.shape))
            return x + self.down(nn.functional.gelu(self.up(self.norm_2(x))))

    return Block()


def gpt(lib: Library) -> Training:
    nn, words, width = lib.nn, GPT["words"], GPT["width"]

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words = nn.Embedding(words, width)
            self.positions = nn.Embedding(GPT["length"], width)
            self.blocks = nn.Sequential(
                *(transformer_block(nn, width, GPT["heads"], True) for _ in range(GPT["layers"]))
            )
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words)

        def forward(self, x: Any) -> Any:
            x = self.words(x) + self.positions(lib.xp.arange(x.shape[1]))
            return self.head(self.norm(self.blocks(x)))

    model = lib.prepared(Model())
    optimizer = lib.optimizer("AdamW", model.parameters(), GPT_RATE)
    step = descending(lib, model, optimizer, next_word_loss(lib, model), GPT_CLIP)
    return step, tokens(words, GPT["batch"], GPT["length"])


def lstm(lib: Library) -> Training:
    nn, words, width = lib.nn, LSTM["words"], LSTM["width"]

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.head = nn.Embedding(words, width), nn.Linear(width, words)
            self.lstm = nn.LSTM(width, width, LSTM["layers"])

        def forward(self, x: Any) -> Any:
            return self.head(self.lstm(self.words(x))[0])

    model = lib.prepared(Model())
    optimizer = lib.optimizer("SGD", model.parameters(), LSTM_RATE)
    step = descending(lib, model, optimizer, next_word_loss(lib, model), LSTM_CLIP)
    return step, tokens(words, LSTM["length"], LSTM["batch"])


def dcgan(lib: Library) -> Training:
    nn = lib.nn

    def up(inputs: int, outputs: int, *stride_and_padding: int) -> list[Any]:
        layer = nn.ConvTranspose2d(inputs, outputs, 4, *stride_and_padding, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU()]

    def down(inputs: int, outputs: int) -> list[Any]:
        layer = nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2)]

    generator = nn.Sequential(
        *(*up(64, 128, 1, 0), *up(128, 64, 2, 1), *up(64, 32, 2, 1)),
        *(nn.ConvTranspose2d(32, 3, 4, 2, 1), nn.Tanh()),
    )
    critic = nn.Sequential(
        *(nn.Conv2d(3, 32, 4, 2, 1), nn.LeakyReLU(0.2), *down(32, 64), *down(64, 128)),
        *(nn.Conv2d(128, 1, 4), nn.Flatten(), nn.Sigmoid()),
    )
    generator, critic, bce = lib.prepared(generator), lib.prepared(critic), nn.BCELoss()
    of_generator, of_critic = (
        lib.optimizer("Adam", part.parameters(), 2e-4, betas=(0.5, 0.999))
        for part in (generator, critic)
    )

    def step(real: Any, noise: Any, ones: Any, zeros: Any) -> Any:
        fake = generator(noise)
        of_critic.zero_grad()
        critic_loss = bce(critic(real), ones) + bce(critic(fake.detach()), zeros)
        critic_loss.backward()
        of_critic.step()
        of_generator.zero_grad()
        generator_loss = bce(critic(fake), ones)
        generator_loss.backward()
        of_generator.step()
        return critic_loss.detach() + generator_loss.detach()

    return step, drawn(
        lambda rng: (
            rng.random((32, 3, 32, 32), np.float32) * 2 - 1,
            rng.standard_normal((32, 64, 1, 1), np.float32),
            np.ones((32, 1), np.float32),
            np.zeros((32, 1), np.float32),
        )
    )


def unet(lib: Library) -> Training:
    nn = lib.nn

    def twice(inputs: int, outputs: int) -> Any:
        return nn.Sequential(
            *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
            *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
        )

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.down_1, self.down_2, self.bottom = twice(3, 16), twice(16, 32), twice(32, 64)
            self.grow_2, self.up_2 = nn.ConvTranspose2d(64, 32, 2, 2), twice(64, 32)
            self.grow_1, self.up_1 = nn.ConvTranspose2d(32, 16, 2, 2), twice(32, 16)
            self.pool, self.head = nn.MaxPool2d(2), nn.Conv2d(16, 5, 1)

        def forward(self, x: Any) -> Any:
            fine = self.down_1(x)
            coarse = self.down_2(self.pool(fine))
            x = self.bottom(self.pool(coarse))
            x = self.up_2(lib.xp.concatenate([self.grow_2(x), coarse], 1))
            return self.head(self.up_1(lib.xp.concatenate([self.grow_1(x), fine], 1)))

    model = lib.prepared(Model())
    optimizer = lib.optimizer("Adam", model.parameters(), 1e-3)
    step = descending(lib, model, optimizer, lambda x, y: nn.functional.cross_entropy(model(x), y))
    return step, drawn(
        lambda rng: (rng.random((8, 3, 64, 64), np.float32), rng.integers(5, size=(8, 64, 64)))
    )


# The rest were fixed before any tuning, to show whether the speed carries over to other models.


def vision_transformer(lib: Library) -> Training:
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.patches, self.positions = nn.Conv2d(3, 96, 4, 4), nn.Embedding(49, 96)
            self.blocks = nn.Sequential(*(transformer_block(nn, 96, 6, False) for _ in range(3)))
            self.norm, self.head = nn.LayerNorm(96), nn.Linear(96, 10)

        def forward(self, x: Any) -> Any:
            x = self.patches(x).reshape(len(x), 96, 49).swapaxes(1, 2) + self.positions.weight
            return self.head(self.norm(self.blocks(x)).mean(1))

    model = lib.prepared(Model())
    optimizer = lib.optimizer("AdamW", model.parameters(), 5e-4)
    step = descending(lib, model, optimizer, lambda x, y: nn.functional.cross_entropy(model(x), y))
    return step, drawn(
        lambda rng: (rng.random((24, 3, 28, 28), np.float32), rng.integers(10, size=24))
    )


def gru_tagger(lib: Library) -> Training:
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.head = nn.Embedding(5000, 100), nn.Linear(256, 17)
            self.gru = nn.GRU(100, 128, batch_first=True, bidirectional=True)

        def forward(self, x: Any) -> Any:
            return self.head(self.gru(self.words(x))[0])

    model = lib.prepared(Model())
    optimizer = lib.optimizer("Adam", model.parameters(), 1e-3)
    return descending(lib, model, optimizer, next_word_loss(lib, model), 5.0), drawn(
        lambda rng: (rng.integers(5000, size=(32, 50)), rng.integers(17, size=(32, 50)))
    )


def vae(lib: Library) -> Training:
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = nn.Sequential(nn.Linear(784, 400), nn.ReLU())
            self.mean, self.log_variance = nn.Linear(400, 20), nn.Linear(400, 20)
            self.decoder = nn.Sequential(nn.Linear(20, 400), nn.ReLU(), nn.Linear(400, 784))

        def forward(self, x: Any, noise: Any) -> Any:
            hidden = self.encoder(x)
            mean, log_variance = self.mean(hidden), self.log_variance(hidden)
            logits = self.decoder(mean + noise * lib.xp.exp(0.5 * log_variance))
            error = nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum")
            divergence = 0.5 * (mean**2 + lib.xp.exp(log_variance) - 1 - log_variance).sum()
            return (error + divergence) / len(x)

    model = lib.prepared(Model())
    return descending(lib, model, lib.optimizer("Adam", model.parameters(), 1e-3), model), drawn(
        lambda rng: (rng.random((144, 784), np.float32), rng.standard_normal((144, 20), np.float32))
    )


def recommender(lib: Library) -> Training:
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.users, self.items = nn.Embedding(6000, 48), nn.Embedding(3700, 48)
            self.tower = nn.Sequential(
                nn.Linear(96, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1)
            )

        def forward(self, users: Any, items: Any) -> Any:
            user, item = self.users(users), self.items(items)
            return (user * item).sum(1) + self.tower(lib.xp.concatenate([user, item], 1))[:, 0]

    def loss_of(users: Any, items: Any, ratings: Any) -> Any:
        return nn.functional.mse_loss(model(users, items), ratings)

    model = lib.prepared(Model())
    return descending(lib, model, lib.optimizer("Adam", model.parameters(), 1e-3), loss_of), drawn(
        lambda rng: (
            *(rng.integers(count, size=1024) for count in (6000, 3700)),
            rng.integers(1, 6, 1024).astype(np.float32),
        )
    )


MAIN = {model.__name__: model for model in (gpt, lstm, dcgan, unet)}
HELD_OUT = {model.__name__: model for model in (vision_transformer, gru_tagger, vae, recommender)}
