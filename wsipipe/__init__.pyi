from .annotations.files import read_annotations as read_annotations
from .errors import WsipipeError as WsipipeError
from .jobs.compute import Compute as Compute
from .jobs.evaluate import evaluate as evaluate
from .jobs.segment.cohort import segment as segment
from .jobs.segment.estimate import estimate as estimate
from .jobs.train import train as train
from .models.function_model import FunctionModel as FunctionModel
from .slides.slide import Slide as Slide

__version__: str
