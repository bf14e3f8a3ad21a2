"""The Run menu's commands."""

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

    return {
        "&Run": [
            _running("run", "&Run", "Ctrl+Return Ctrl+Enter", session.run, icon="run"),
            Command("stop", "&Stop", "Ctrl+.", session.stop, can_stop, "stop"),
            _running("write", "&Write Files", "Ctrl+E", session.write, lambda: document.root_wiring.writers, "write"),
            Command("error", "&Go to Error", "F8", lambda: operations.go_to_error(session), lambda: failures(session)),
            Command(
                "live",
                "&Live Evaluation",
                "Ctrl+Shift+L",
                lambda: session.set_live(not session.live),
                icon="live",
                checked=lambda: session.live,
            ),
            None,
            _running("reset", "R&eset to Frame 0", "Ctrl+R", session.reset, icon="reset"),
            Command("clear_recording", "Cle&ar Pointer Recording", "", session.clear_recording, can_clear),
            _running("back", "Step &Back", "Ctrl+Left", lambda: session.step(-1), icon="back"),
            _running(
                "play",
                "&Play",
                "Space F5",
                lambda: session.play(not session.playing),
                icon="play",
                appearance=lambda: ("&Pause", "pause") if session.playing else ("&Play", "play"),
            ),
            _running("step", "S&tep One Frame", "Ctrl+Right", session.step, icon="step"),
            Command(
                "uncapped",
                "&Uncapped Frame Rate",
                "Ctrl+U",
                lambda: session.set_uncapped(not playback.uncapped),
                icon="uncapped",
                checked=lambda: playback.uncapped,
            ),
        ],
    }
