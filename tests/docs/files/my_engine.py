class Engine:
    def __init__(self, seed):
        self.is_over = False

    def describe(self):
        return "Over." if self.is_over else "Say stop."

    def play(self, move):
        self.is_over = move == "stop"
