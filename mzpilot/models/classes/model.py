"""A class model: probabilities from digests, and how accurate such answers were found to be."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from mzpilot.chemistry.proteases import RULES
from mzpilot.errors import UserError
from mzpilot.models.classes.digests import Floats, MassLists
from mzpilot.models.classes.features import STANDARD_PROTEASES, Singles, class_features, class_layout
from mzpilot.models.classes.paper import k_features, paper_layout
from mzpilot.models.runtime import SHIPPED, ModelFile

Method = Literal["robust", "paper"]
Digests = Mapping[str, MassLists]  # by protease, a list for each protein

KIND = "class"
SEPARATOR = "; "  # of classes, and of equations, on a card
STANDARD = "the standard four"
_RULE_OF = {protease: rule for rule, protease in RULES.items()}


class Accuracy(NamedTuple):
    auc: float  # with more than two classes, the mean of each against the rest
    balanced: float  # the mean over classes of the share called rightly

    def on_card(self, condition: str) -> dict[str, float]:
        return {f"{condition}: AUC": self.auc, f"{condition}: balanced accuracy": self.balanced}


def condition_name(proteases: Collection[str], is_complete: bool) -> str:
    """The simulated condition that is nearest to these digests."""
    if set(STANDARD_PROTEASES) <= set(proteases):
        which = STANDARD
    else:
        which = next(iter(proteases)) if len(proteases) == 1 else f"any {min(len(proteases), 4)}"
    return f"{'complete digests' if is_complete else 'peak lists'}, {which}"


def equation_name(proteases: Collection[str]) -> str:
    return "+".join(_RULE_OF[protease] for protease in proteases)


def softmax(logits: Floats | Singles) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(axis=1, keepdims=True)


def shipped_name(task: str, method: Method) -> str:
    return f"{KIND}-{task}{'-paper' if method == 'paper' else ''}.onnx"


class ClassModel:
    """The outputs are blocks of log odds, a column a class.

    The robust method has a block for complete digests and one for peak lists. The paper's has one for each
    of its equations. All take the classes to be equally likely beforehand.
    """

    def __init__(self, file: ModelFile) -> None:
        file.require(KIND, {layout().name: layout for layout in (class_layout, paper_layout)})
        self.file, self.card = file, file.card
        self.task = str(self.card.settings["task"])
        self.classes = tuple(str(self.card.settings["classes"]).split(SEPARATOR))
        self.is_paper = self.card.features == paper_layout()
        equations = str(self.card.settings["equations"]).split(SEPARATOR) if self.is_paper else []
        self.equations = [tuple(RULES[rule] for rule in equation.split("+")) for equation in equations]

    @classmethod
    def load(cls, path: Path) -> Self:
        """A lab's model. A damaged or unsuitable file raises `UserError`."""
        return cls(ModelFile.read(Path(path)))

    @classmethod
    def shipped(cls, task: str, method: Method = "robust") -> Self:
        return cls.load(SHIPPED / shipped_name(task, method))

    @property
    def best_proteases(self) -> tuple[str, ...]:
        """The digests to make of a known sequence."""
        return max(self.equations, key=len) if self.is_paper else STANDARD_PROTEASES

    def equation_for(self, proteases: Collection[str]) -> tuple[str, ...]:
        """The longest of the paper's equations that these digests allow. Of equal ones, the first is best."""
        usable = [equation for equation in self.equations if set(equation) <= set(proteases)]
        if not usable:
            raise UserError(f"The paper's method needs a digest by one of: {', '.join(RULES.values())}.")
        return max(usable, key=len)

    def probabilities(self, digests: Digests, is_complete: bool, features: Singles | None = None) -> Floats:
        """A row a protein. `features`, from `class_features`, saves work when several models are asked."""
        if self.is_paper:
            features, block = k_features(digests), self.equations.index(self.equation_for(digests))
        else:
            features = class_features(digests, is_complete) if features is None else features
            block = int(not is_complete)
        return softmax(self.file.run(features).reshape(len(features), -1, len(self.classes))[:, block])

    def condition(self, proteases: Collection[str], is_complete: bool) -> str:
        if self.is_paper:
            return f"complete digests, {equation_name(self.equation_for(proteases))}"
        return condition_name(proteases, is_complete)

    def accuracy(self, proteases: Collection[str], is_complete: bool) -> Accuracy:
        """As measured on proteins that were not trained on."""
        keys = Accuracy(0, 0).on_card(self.condition(proteases, is_complete))
        return Accuracy(*(self.card.scores[key] for key in keys))
