import pytest

from tests.real_gitea import server


@pytest.fixture(scope="session")
def gitea():
    if not (program := server.find()):
        pytest.exit(server.HOW_TO_GET_IT, returncode=2)
    with server.Gitea(program) as gitea:
        print(f"\nGitea {gitea.version}")
        yield gitea
