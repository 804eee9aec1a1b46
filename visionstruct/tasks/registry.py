"""The registry of the three apps."""

from visionstruct.classify import task as classify
from visionstruct.localize import task as localize
from visionstruct.segment import task as segment

TASKS = {app.TASK.name: app.TASK for app in (classify, segment, localize)}
