"""The Run menu's rows of the action table."""

from kernelgraph.editor.commands import operations
from kernelgraph.editor.commands.command import Command, Menus, is_trusted
from kernelgraph.editor.status import failures

MENUS: Menus = {
    "&Run": [
        Command("run", "&Run", "Ctrl+Return Ctrl+Enter", lambda w: w.session.run(), is_trusted, "run"),
        Command(
            "stop",
            "&Stop",
            "Ctrl+.",
            lambda w: w.session.stop(),
            lambda w: w.session.is_held_up or w.session.playing or w.session.fitting,
            "stop",
        ),
        Command(
            "write",
            "&Write Files",
            "Ctrl+E",
            lambda w: w.session.write(),
            lambda w: w.document.trusted and w.document.root_wiring.writers,
            "write",
        ),
        Command(
            "error", "&Go to Error", "F8", lambda w: operations.go_to_error(w.session), lambda w: failures(w.session)
        ),
        Command(
            "live",
            "&Live Evaluation",
            "Ctrl+Shift+L",
            lambda w: w.session.set_live(not w.session.live),
            icon="live",
            checked=lambda w: w.session.live,
        ),
        None,
        Command("reset", "R&eset to Frame 0", "Ctrl+R", lambda w: w.session.reset(), is_trusted, "reset"),
        Command(
            "clear_recording",
            "Cle&ar Pointer Recording",
            "",
            lambda w: w.session.clear_recording(),
            lambda w: w.session.recorder.has_recording or w.session.recorder.take,
        ),
        Command("back", "Step &Back", "Ctrl+Left", lambda w: w.session.step(-1), is_trusted, "back"),
        Command("play", "&Play", "Space F5", lambda w: w.session.play(not w.session.playing), is_trusted, "play"),
        Command("step", "S&tep One Frame", "Ctrl+Right", lambda w: w.session.step(), is_trusted, "step"),
        Command(
            "uncapped",
            "&Uncapped Frame Rate",
            "Ctrl+U",
            lambda w: w.session.set_uncapped(not w.session.playback.uncapped),
            icon="uncapped",
            checked=lambda w: w.session.playback.uncapped,
        ),
    ],
}
