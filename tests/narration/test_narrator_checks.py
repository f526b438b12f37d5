import pytest

from narration.narrator import prompt
from narration.narrator.checks import DroppedError, status_line
from narration.narrator.prompt import Work
from openclaw_web.demo import stories

HOTELS = Work("Find me a hotel", ("Search for hotels",))
BUILD = Work(
    "The tests failed. Why did the build fail? Fix the failing tests. 为什么构建失败？ Warum gibt es einen Fehler?",
    ("Read error.log", "Search files for “timeout”", "List failed logins", "Run the tests"),
)


@pytest.mark.parametrize(
    ("output", "kept"),
    [
        ('"Reading the logs."\n', "Reading the logs."),
        ("**Status:** Searching for “quiet”", "Searching for “quiet”"),
        ("<think>It failed?</think>\nReading.\n\n# Big", "Reading."),
        ("Searching for hotels. The best is the Ritz.", "Searching for hotels."),
        ("正在搜索酒店。最好的是丽兹。", "正在搜索酒店。"),
        ("Comparing St. Louis vs. Paris, e.g. Le Marais.", "Comparing St. Louis vs. Paris, e.g. Le Marais."),
        ("The agent is now reading the logs.", "The agent is now reading the logs."),
        ("Buscando “the quiet hotel”.", "Buscando “the quiet hotel”."),
        ("Opening https://example.com with sk-" + "q7Zp" * 9, "Opening example.com with [redacted]"),
        ("word " * 100, "word " * 55 + "word…"),
    ],
)
def test_one_safe_sentence_is_kept(output, kept):
    assert status_line(output, HOTELS) == kept


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("<think>Never done", "reasoning"),
        ("NO_REPLY", "says nothing"),
        ("Reading " * 300, "too long"),
        ("Current step: Search for hotels", "repeats the prompt"),
        (prompt.EXAMPLES[0][1], "repeats the prompt"),
        ("The best hotel is the Ritz.", "work in progress"),
        ("Sign in with your bank at example.com", "work in progress"),
        ("Everything is booked for you.", "work in progress"),
    ],
)
def test_what_is_no_status_is_dropped(output, reason):
    with pytest.raises(DroppedError, match=reason):
        status_line(output, HOTELS)


@pytest.mark.parametrize("work", [HOTELS, BUILD], ids=["unrelated", "about failures"])
@pytest.mark.parametrize(
    "output",
    [
        "Searching for hotels. The search failed.",
        "Running the tests failed.",
        "Running the tests, but the tests failed.",
        "Reading the log to see why the build failed. Reading it FAILED.",
        "Checking why the build failed and the search failed too.",
        "Reading the log after a timeout.",
        "Searching for hotels (failed)",
        "Searching, though the site couldn’t be reached.",
        "Searching for hotels did not work.",
        "Searching for hotels timed out.",
        "Searching for hotels hit an error.",
        "Searching for hotels with no results.",
        "Searching for hotels, f\u200bailed.",
        "Searching for hotels, ＦＡＩＬＥＤ.",
        "Searching for hotels, hitting a rate limit.",
        "Searching for hotels, and the booking is done.",
        "Running the tests, which passed.",
        "Waiting for your approval.",
        "Checking why the deployment failed.",
        "正在查找搜索失败的原因。",
        "Having trouble searching for hotels.",
        "Retrying the search.",
        "Getting a 404 from the site.",
        "Searching for hotels ❌",
        "Running the tests successfully.",
        "Buscando hoteles. La búsqueda falló.",
        "No se pudo buscar hoteles.",
        "Não foi possível abrir a página.",
        "La recherche a échoué.",
        "Die Suche ist fehlgeschlagen.",
        "Ricerca non riuscita.",
        "Het zoeken is mislukt.",
        "Wyszukiwanie nie powiodło się.",
        "Arama başarısız oldu.",
        "Pencarian gagal.",
        "Не удалось найти отели.",
        "搜索酒店失败。",
        "正在搜索酒店，但构建失败。",
        "ホテルを検索できませんでした。",
        "호텔 검색에 실패했습니다.",
        "فشل البحث عن الفنادق.",
    ],
)
def test_a_line_that_says_how_a_step_ended_is_dropped(output, work):
    with pytest.raises(DroppedError, match="a failure or a success"):
        status_line(output, work)


@pytest.mark.parametrize(
    "line",
    [
        "Reading the log to see why the build failed.",
        "Finding out why the tests are failing.",
        "Running the failing tests.",
        "Running the tests to see if they fail.",
        "Reading error.log.",
        "Searching the files for timeouts.",
        "Listing the failed logins.",
        "正在查找构建失败的原因。",
        "Prüft warum der Fehler auftritt.",
    ],
)
def test_a_failure_may_be_named_only_as_the_subject_of_the_work(line):
    assert status_line(line, BUILD) == line
    with pytest.raises(DroppedError):
        status_line(line, HOTELS)


def test_every_line_of_the_demo_is_shown():
    told = [(story.request, tool) for story in stories.STORIES for tool in story.tools if tool.narration]
    shown = [status_line(tool.narration, Work(request, (tool.title,))) for request, tool in told]
    assert shown == [tool.narration for _, tool in told]
