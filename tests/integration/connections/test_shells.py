"""The pipe starts through the user's login shell, whichever that is and whatever it prints."""

import shutil

import pytest

STARTUP_FILES = {"zsh": ".zshenv", "tcsh": ".cshrc", "fish": ".config/fish/config.fish"}


@pytest.mark.parametrize("shell", ["tcsh", "fish", pytest.param("zsh", marks=pytest.mark.slow)])
def test_a_talkative_shell_starts_the_pipe(site, shell):
    program = shutil.which(shell) or pytest.skip(f"no {shell}")
    site.run_inside("sed", "-i", f"/^ann:/s|/bin/bash|{program}|", "/etc/passwd")
    startup = site.cluster.home("ann") / STARTUP_FILES[shell]
    startup.parent.mkdir(parents=True, exist_ok=True)
    startup.write_text("touch $HOME/has-started\nseq 50000\nprintf 'no end of line'\nsh -c 'seq 50000 >&2'\n")
    assert site.user.json("list", "-t", "open") == []
    assert (site.cluster.home("ann") / "has-started").exists()
