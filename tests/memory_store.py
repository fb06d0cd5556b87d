"""Checkpoints without a disk."""


class Memory(dict):
    """A store that is due every few times, and remembers each state that a kill could leave."""

    def __init__(self, saved=(), period=1):
        super().__init__(saved)
        self.states, self.asked, self.period = [], 0, period

    def __bool__(self):
        return True

    def load(self, name):
        return name in self and [array.copy() for array in self[name]]

    def save(self, name, arrays):
        self[name] = [array.copy() for array in arrays]
        self.states.append(dict(self))

    def due(self):
        self.asked += 1
        return self.asked % self.period == 0
