from . import special as special
from . import stats as stats
