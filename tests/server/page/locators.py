"""What the page's tests look at."""

from playwright.sync_api import expect


def cells(page):
    return page.locator("#map [role=option]")


def cell(page, name):
    return page.locator(f"#map [data-name='{name}']")


def expect_cell(page, name, label, level):
    expect(cell(page, name)).to_have_accessible_name(f"{name}: {label}")
    expect(cell(page, name)).to_have_attribute("data-level", level)


def visit(page, ui, fragment=""):
    page.goto(f"{ui.link}#{fragment}")
    expect(page.locator("#state")).to_have_text("Live")
    return page.locator("#panel")
