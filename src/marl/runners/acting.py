"""The controllers that act for one that is trained: itself or a copy, and its earlier selves."""

import copy

from marl.controllers.base import Controller
from marl.core import holdings
from marl.core.attributes import of_controller
from marl.core.backend import BackendName, accelerate, act_through
from marl.core.stateful import State


class Acting:
    """``controller`` is on the CPU: one row per slot is seldom enough work for a GPU.

    If it is to act ``on_gpu`` all the same, it hands its networks' work to the trained one's.
    """

    def __init__(
        self,
        trained: Controller,
        backend: BackendName,
        on_gpu: bool = False,
        env_on_gpu: bool = False,
    ) -> None:
        self._trained = self.controller = trained
        # torch.compile must find the trained one as it is written, with no kernel in it.
        if backend == "compile" or not all(parameter.is_cpu for parameter in trained.parameters()):
            self.controller = copy.deepcopy(trained)
            holdings.move({"mac": self.controller}, "cpu")
            self._attributes = of_controller(trained), of_controller(self.controller)
        if on_gpu:
            act_through(self.controller, trained, env_on_gpu)
        else:
            accelerate(self.controller, backend)

    def sync(self) -> None:
        if self.controller is not self._trained:
            self.controller.load_state_dict(self._trained.state_dict())
            self._attributes[1].follow(self._attributes[0].save())


class Snapshots:
    """Makes controllers that stay as ``controller`` once was. It must be just as built."""

    def __init__(self, controller: Controller, backend: BackendName) -> None:
        self._controller, self._backend = controller, backend
        self._as_built, self._attributes = copy.deepcopy(controller), of_controller(controller)

    def take(self) -> State:
        weights, attributes = self._controller.state_dict(), self._attributes.save()
        return copy.deepcopy({"weights": dict(weights), "attributes": attributes})

    def revive(self, snapshot: State) -> Controller:
        controller = copy.deepcopy(self._as_built)
        attributes = of_controller(controller)
        controller.load_state_dict(snapshot["weights"])
        attributes.load(copy.deepcopy(snapshot["attributes"]))
        accelerate(controller.eval(), self._backend)
        return controller
