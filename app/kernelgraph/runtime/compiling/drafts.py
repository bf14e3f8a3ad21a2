"""Showing an edit sooner: a kernel first runs as a draft, which compiles quickly and gives the same results."""

from concurrent.futures import Future

from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.translation import translate
from kernelgraph.runtime.compiling import background
from kernelgraph.runtime.compiling.builds import Build, Builds, Target
from kernelgraph.runtime.compiling.modules import Module, module_for

_SLOW_SECONDS = 0.2  # a draft that runs for longer loses more than its compile saves


class Drafts:
    """When a draft is run again, as by a slider, its full build is compiled in the background and then takes over."""

    def __init__(self, builds: Builds) -> None:
        self.builds = builds
        self._slow: set[object] = set()  # kernels, by their attributes, which outlast an edit to the code
        self._under_way: tuple[KernelKey, Module, Future[None]] | None = (
            None  # an edit has to wait for no more than one
        )

    def get(self, kernel_key: KernelKey, target: Target) -> Build:
        builds, draft = self.builds, kernel_key.as_draft
        if kernel_key.threaded and self._under_way and self._under_way[2].done():
            (ready, _module, loading), self._under_way = self._under_way, None
            if loading.exception():  # `Builds` reports it, when it is next asked
                self._slow.add(ready.attributes)
            else:
                builds.get(ready, target)
        if background.may_be_put_off.get() and not builds.knows(kernel_key, target):
            _held = background.compiled((kernel_key, str(target)), lambda: builds.get_later(kernel_key, target))
            return builds.get(kernel_key, target)
        if not kernel_key.threaded or builds.knows(kernel_key, target) or kernel_key.attributes in self._slow:
            return builds.get(kernel_key, target)
        is_again, build = builds.knows(draft, target), builds.get(draft, target)
        if is_again and not self._under_way:
            module = module_for(translate(kernel_key), builds.folder)
            self._under_way = kernel_key, module, module.load_later(target.device, target.block_dim)
        return build

    def note(self, build: Build, seconds: float) -> None:
        if build.translation.kernel_key.draft and seconds > _SLOW_SECONDS:
            self._slow.add(build.translation.kernel_key.attributes)
