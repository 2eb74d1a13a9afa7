"""Training on envwire's environments: data sets, scores and token masks, and a thin module for each trainer."""

from envwire.training.datasets import dataset, splits
from envwire.training.masks import Sample, Transcript
from envwire.training.rollouts import Episode, Player, Room
from envwire.training.scoring import Score, Scorer
from envwire.training.tasks import Task
from envwire.training.template_check import TemplateReport, check_template
from envwire.training.templates import ChatTemplate

__all__ = [
    "ChatTemplate",
    "Episode",
    "Player",
    "Room",
    "Sample",
    "Score",
    "Scorer",
    "Task",
    "TemplateReport",
    "Transcript",
    "check_template",
    "dataset",
    "splits",
]
