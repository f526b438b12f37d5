import pytest

pytest.register_assert_rewrite("tests.hermes.stage")

from tests.hermes.stage import Stage  # noqa: E402


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("hermes"))
    try:
        stage.product.configure("/agents/hermes", utility_model="utility")
        stage.product.command("connect", "hermes", "--yes")
        for name in ("chart.png", "talk.mp3", "film.mp4", "build.log", ".ssh/keys.txt"):
            (stage.gateway.workspace / name).parent.mkdir(exist_ok=True)
            (stage.gateway.workspace / name).write_text("Made up.")
        (stage.gateway.workspace / "link.txt").symlink_to("notes.txt")
        stage.gateway.start()
        yield stage
    finally:
        stage.gateway.kill()
        stage.product.kill()
    assert stage.gateway.refused_hosts() == set()
    assert "The openclaw-web plugin failed" not in stage.gateway.logged()
    assert "openclaw-web refused" not in stage.gateway.logged()
