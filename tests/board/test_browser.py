"""Upload, opinion and feedback in Chromium. Screenshots and PDFs go to build/screenshots."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import fhir
from tests.board.cases import COLON, LUNG, MARKUP, marked_up, record, scan
from tests.board.test_omics_opinions import FOLDER, load
from tests.conftest import EXAMPLE, ROOT

pytestmark = pytest.mark.external
PICTURES = ROOT / "build" / "screenshots"
SCREENS = {"laptop": (1366, 768), "projector": (1920, 1080), "phone": (390, 800)}
CASES = {
    "genomic": lambda: [EXAMPLE.read_bytes()],
    "imaging": lambda: [scan(patient="synthetic-2")],
    "both": lambda: [
        record(COLON, fhir.condition({"text": "Breast cancer"}), patient="synthetic-3"),
        scan(3, "synthetic-3"),
    ],
    "abstention": lambda: [record(LUNG, fhir.specimen("s", "PLAS"), patient="synthetic-4")],
    "markup": lambda: [marked_up()],
    "omics": lambda: [path.read_bytes() for path in FOLDER.iterdir()],
}


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def page(browser, board, node_folder):
    page, problems = browser.new_page(), []
    page.on(
        "request",
        lambda r: r.url.startswith((board.url, "data:", "file:")) or problems.append(r.url),
    )
    page.on(
        "console",
        lambda message: "Content Security" in message.text and problems.append(message.text),
    )
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    axe = (node_folder / "node_modules/axe-core/axe.min.js").read_text()

    def look(name, screens=("laptop",)):
        for screen in screens:
            page.set_viewport_size(dict(zip(("width", "height"), SCREENS[screen], strict=True)))
            page.screenshot(path=PICTURES / f"{name}-{screen}.png", full_page=True, caret="initial")
        page.evaluate(axe)
        violations = page.evaluate("axe.run({preload: false})")["violations"]
        assert [
            (v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] != "minor"
        ] == []

    page.look = look
    page.goto(board.url)
    look("login")
    page.get_by_label("Your name").fill("synthetic user")
    page.get_by_label("The token").fill(board.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="New case")).to_be_visible()
    yield page
    page.close()
    assert problems == []


def upload(page, name):
    files = [
        {"name": f"{n}", "mimeType": "application/octet-stream", "buffer": one}
        for n, one in enumerate(CASES[name]())
    ]
    page.get_by_label("Drop one patient's files").set_input_files(files)
    page.get_by_label("Meeting").fill("Monday")
    page.get_by_role("button", name="Get an opinion").click()
    page.wait_for_url("**/opinions/*")


@pytest.mark.parametrize("name", CASES)
def test_from_upload_to_feedback(page, board, name, tmp_path):
    load(board)
    upload(page, name)
    page.look(name, ["projector", "laptop"])
    for part in page.locator(".record, .answer").all():
        box = part.bounding_box()
        assert box["y"] + box["height"] <= SCREENS["laptop"][1]

    page.get_by_label("I disagree").check()
    page.get_by_label("Reason").fill(MARKUP if name == "markup" else "A synthetic reason.")
    page.get_by_role("button", name="Record my view").click()
    page.get_by_label("Confirmed diagnosis").fill(MARKUP if name == "markup" else "Melanoma")
    page.get_by_role("button", name="Record the diagnosis").click()

    expect(page.locator("#feedback")).to_contain_text("Confirmed diagnosis")
    stored = board.connected.get_opinion(page.url.partition("#")[0][-36:]).feedback
    assert [(f.author, bool(f.reason)) for f in stored] == [
        ("local:synthetic user", given) for given in (False, True, False)
    ]
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the report").click()
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#feedback .words")).to_have_text(stored[1].reason)
    page.look(f"{name}-file", ["phone", "laptop"])
    page.pdf(path=PICTURES / f"{name}.pdf", format="A4")


def test_outline_and_heat_map_are_switched_off_by_keyboard(page):
    page.look("upload")
    upload(page, "imaging")
    page.get_by_label("Outline").focus()

    for layer in (".scan .outline", ".scan .heat"):
        expect(page.locator(layer)).to_be_visible()
        page.keyboard.press("Space")
        expect(page.locator(layer)).to_be_hidden()
        page.keyboard.press("Tab")


def test_a_board_asks_its_questions_and_lists_its_cases(page, board):
    board.connected.ask(record(LUNG, patient="synthetic-5"))
    page.get_by_label("Drop one patient's files").set_input_files(
        {
            "name": "a",
            "mimeType": "text/csv",
            "buffer": b"Gene,Variant\nKRAS,G12C\nSTK11,E199*\nTP53,V157F",
        }
    )
    page.get_by_label("Meeting").fill("Tuesday")
    page.get_by_role("button", name="Get an opinion").click()

    for name, choices, action, said in (
        ("contrast", [], "Explain", "Lung Cancer rather than"),
        ("what-if", ["STK11 E199*"], "Answer without them", "Without STK11 E199*"),
        ("differential", ["Glioma", "Melanoma"], "Rank them", "expects none of these"),
        ("similar", [], "Earlier cases", "KRAS G12C, STK11 E199*"),
    ):
        for choice in choices:
            page.get_by_role("checkbox", name=choice, exact=True).check()
        page.get_by_role("link" if name == "similar" else "button", name=action).click()
        expect(page.locator("main")).to_contain_text(said)
        page.look(name)
        page.get_by_role("link", name="Back to the opinion").click()
    page.get_by_role("link", name="Cases", exact=True).click()
    page.look("cases")
    page.get_by_role("link", name="Tuesday").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{board.url}/cases")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
