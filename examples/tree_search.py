"""Breadth-first search over Gymnasium's Taxi, a mutable engine that knows nothing of branching."""

import envwire

ACTIONS = ["south", "north", "east", "west", "pickup", "dropoff"]


def search(env: envwire.Env, start: envwire.State) -> envwire.State | None:
    """The winning state that is fewest steps away."""
    frontier, seen = [start], set()
    while frontier:
        # Branching is stepping a state again, and a whole layer of the tree is one call.
        results = env.step_many([(state, action) for state in frontier for action in ACTIONS])
        for state in frontier:
            env.release(state)
        frontier = []
        for result in results:
            if isinstance(result, envwire.EnvwireError):
                raise result
            state = result.next_state
            if result.success:
                return state
            if not result.done and state.observation.text not in seen:
                seen.add(state.observation.text)
                frontier.append(state)
    return None


if __name__ == "__main__":
    with envwire.make("gymnasium/Taxi-v4") as taxi:
        first = taxi.reset(seed=1)
        print(first.observation.text)
        if won := search(taxi, first):
            plan = [message["content"] for message in won.observation.messages if message["role"] == "assistant"]
            print(f"Solved in {len(plan)} steps: {', '.join(plan)}")
