from . import theory as theory
from .activations import Activation as Activation
from .activations import Curve as Curve
from .activations import LinearTanh as LinearTanh
from .activations import ScaledTanh as ScaledTanh
from .activations import Spline as Spline
from .filters.base import Filter as Filter
from .filters.base import Result as Result
from .filters.base import load as load
from .filters.linear import IPNLMS as IPNLMS
from .filters.linear import LMS as LMS
from .filters.linear import NLMS as NLMS
from .filters.linear import RLS as RLS
from .filters.linear import AffineProjection as AffineProjection
from .filters.linear import FIRFilter as FIRFilter
from .filters.network import FIRNetwork as FIRNetwork
from .filters.network import WienerHammerstein as WienerHammerstein
from .filters.stream import DivergenceError as DivergenceError
from .io.signals import read as read
from .rules import Gradient as Gradient
from .rules import Kalman as Kalman
from .rules import Projection as Projection
from .rules import Proportionate as Proportionate

__version__: str
