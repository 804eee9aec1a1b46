"""Using the labelling page as a person does, with real pointer and key events."""

from server.conftest import PATIENCE

GLANCE_MS = 350  # longer than the page takes a proposal to be unseen


def opened(page, server):
    page.goto("about:blank")
    page.goto(server.url)
    page.wait_for_selector("#canvas[data-view], #grid figure img[src]")


def on_screen(page, *points):
    """From the image's pixels."""
    view = page.wait_for_selector("#canvas[data-view]").get_attribute("data-view")
    (x, y, scale), corner = map(float, view.split(",")), page.locator("#canvas").bounding_box()
    return [(corner["x"] + x + scale * a, corner["y"] + y + scale * b) for a, b in points]


def drag(page, *points, button="left", meanwhile=lambda: None):
    first, *rest = on_screen(page, *points)
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in rest:
        page.mouse.move(*point, steps=3)
    meanwhile()
    page.mouse.up(button=button)


def saved(page):
    page.wait_for_selector("#saved:text-is('Saved')")


def hinted(page, text):
    """Wait for that guidance and for the pictures, and take a look."""
    page.wait_for_selector(f"#hint:has-text('{text}')")
    looked(page)


def looked(page):
    until(
        page,
        """(page.showsStage ? page.stage.viewport.layers.length
            && page.stage.viewport.layers.every((layer) => layer.current || layer.hidden) : true)
        && [...document.querySelectorAll("#grid img")].every((one) => one.naturalWidth)""",
    )
    page.wait_for_timeout(GLANCE_MS)


def asked(page, expression):
    """The value of JavaScript in which `page` is the page's own object."""
    return page.evaluate(f"import('/static/main.js').then(({{ page }}) => {expression})")


def until(page, expression):
    for _ in range(20 * PATIENCE):
        if asked(page, f"Boolean({expression})"):
            return
        page.wait_for_timeout(50)
    raise TimeoutError(expression, asked(page, "[page.message, page.state.error]"))


def add_class(page, name):
    page.fill("#new-class", name)
    page.press("#new-class", "Enter")
    page.evaluate("document.activeElement.blur()")
