"""scikit-learn's estimator protocol, without its base class, which is slow to import."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from visionstruct.errors import ModelError, OptionError

if TYPE_CHECKING:
    from sklearn.utils import Tags


@dataclass(eq=False, repr=False)
class Parameters:
    """A dataclass whose fields are its parameters."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        if unknown := sorted(parameters.keys() - self.get_params().keys()):
            raise OptionError(f"{type(self).__name__} has no parameter {', '.join(unknown)}")
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        shown = {f.name: (repr(getattr(self, f.name)), repr(f.default)) for f in fields(self)}
        changed = [f"{name}={own}" for name, (own, usual) in shown.items() if own != usual]
        return f"{type(self).__name__}({', '.join(changed)})"


def not_fitted(message: str) -> ModelError:
    """Make a NotFittedError. It is also an AttributeError, so that `hasattr` works."""
    from sklearn.exceptions import NotFittedError

    return type("NotFittedError", (ModelError, NotFittedError), {})(message)
