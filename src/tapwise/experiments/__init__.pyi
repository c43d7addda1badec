from .accumulator import Ensemble as Ensemble
from .ensembles import ensemble as ensemble
from .plants import CascadePlant as CascadePlant
from .plants import LinearPlant as LinearPlant
from .reproduction import reproduce as reproduce
from .scores import first_crossing as first_crossing
from .scores import windowed_nmse as windowed_nmse
from .trials import Trial as Trial
