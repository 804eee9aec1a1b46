"""The colours of every picture and plot: Okabe and Ito's, which colour-blind readers tell apart."""

from typing import Literal, NamedTuple

BLUE, SKY, GREEN, YELLOW = "#0072b2", "#56b4e9", "#009e73", "#f0e442"
ORANGE, VERMILION, PURPLE = "#e69f00", "#d55e00", "#cc79a7"
INK, GREY, LIGHT_GREY, WHITE = "#1c2430", "#8a93a0", "#d5dae1", "#ffffff"

ON_WHITE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
ON_PHOTOS = (SKY, ORANGE, GREEN, YELLOW, PURPLE, VERMILION)


class Key(NamedTuple):
    """How one kind of box or region looks, and what the legend calls it."""

    meaning: str
    colour: str
    line: Literal["solid", "thin", "dashed", "dotted", "spot", "fill"] = "fill"


FOREGROUND = Key("foreground", SKY)
GROUND_STROKES = Key("ground", ORANGE)
FOUND_PIXELS = Key("foreground found", SKY)
FALSE_PIXELS = Key("false foreground", VERMILION)
MISSED_PIXELS = Key("foreground missed", YELLOW)
VOID_PIXELS = Key("void: not scored", WHITE)

HIT = Key("hit", SKY, "solid")
FALSE = Key("background", VERMILION, "solid")
LOOSE = Key("loose box", ORANGE, "solid")
CONFUSED = Key("wrong class", GREEN, "solid")
DUPLICATE = Key("duplicate", PURPLE, "dashed")
MISS = Key("miss", YELLOW, "dashed")
FOUND = Key("true box, found", WHITE, "thin")
MEANT = Key("true box of a loose or wrong one", YELLOW, "thin")
DIFFICULT = Key("difficult: not scored", GREY, "dotted")
WEAK = Key("best box under the cut-off", WHITE, "dotted")
DOUBTED = Key("the place in question", WHITE, "spot")
FALSE_POINT, MISSED_POINT = Key("false point", VERMILION, "solid"), Key("miss", YELLOW, "solid")
ERRORS = LOOSE, CONFUSED, DUPLICATE, FALSE, MISS

HEAT_FOR = Key("evidence for the class", ORANGE)
HEAT_AGAINST = Key("evidence against", BLUE)
