"""The Run menu's commands."""

from collections.abc import Callable
from functools import partial

from kernelgraph.editor.commands import operations
from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import failures

_running = partial(Command, runs=True)


def menus(session: Session) -> Menus:
    document, playback = session.document, session.playback

    def can_stop() -> bool:
        return session.is_stalled or session.playing or session.fitting

    def can_clear() -> object:
        return session.recorder.has_recording or session.recorder.take

    def play() -> None:
        session.play(not session.playing)

    def play_or_pause() -> tuple[str, str]:
        return ("&Pause", "pause") if session.playing else ("&Play", "play")

    return {
        "&Run": [
            _running("run", "&Run", "Ctrl+Return Ctrl+Enter", session.run, icon="run"),
            Command("stop", "&Stop", "Ctrl+.", session.stop, can_stop, "stop"),
            _running("write", "&Write Files", "Ctrl+E", session.write, lambda: document.root_wiring.writers, "write"),
            Command("error", "&Go to Error", "F8", lambda: operations.go_to_error(session), lambda: failures(session)),
            _switch("live", "&Live Evaluation", "Ctrl+Shift+L", lambda: session.live, session.set_live),
            None,
            _running("reset", "R&eset to the Start", "Ctrl+R", session.reset, icon="reset"),
            Command("clear_recording", "Cle&ar Pointer Recording", "", session.clear_recording, can_clear),
            _running("back", "Step &Back", "Ctrl+Left", lambda: session.step(-1), icon="back"),
            _running("play", "&Play", "Space F5", play, icon="play", appearance=play_or_pause),
            _running("step", "S&tep One Frame", "Ctrl+Right", session.step, icon="step"),
            _switch("uncapped", "&Uncapped Frame Rate", "Ctrl+U", lambda: playback.uncapped, session.set_uncapped),
        ]
    }


def _switch(id: str, title: str, keys: str, read: Callable[[], bool], write: Callable[[bool], None]) -> Command:
    return Command(id, title, keys, lambda: write(not read()), icon=id, checked=read)
