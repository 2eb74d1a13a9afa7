"""One visit to the shop. All of a worker's visits share its catalogue and search engine."""

from __future__ import annotations

import copy
import hashlib
import math
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envwire import Action, InvalidRequest, LiveEnvironment, RewardType, Signal, SignalBundle, TimeStep, hints
from envwire_adapters.checkout import Checkout
from envwire_adapters.replies import HOW_TO_REPLY, command_in

_CHECKOUT = Checkout(
    "princeton-nlp/WebShop",
    "web_agent_site/envs/web_agent_text_env.py",
    needs="its Python packages, Java, spaCy's en_core_web_sm, and the data and indexes that its setup.sh makes",
)
_INDEXES = {100: "indexes_100", 1000: "indexes_1k", 100_000: "indexes_100k", None: "indexes"}
_SPLITS = {"all": slice(None), "test": slice(500), "eval": slice(500, 1500), "train": slice(1500, None)}
_PARTS = {"type": "r_type", "attributes": "r_att", "options": "r_option", "price": "r_price"}
_RULES = f"Buy what the instruction asks for. The actions are search[WORDS] and click[BUTTON]. {HOW_TO_REPLY}"
# As a search's first word, these list products at random or by their hidden labels, or raise.
_BACK_DOOR = re.compile(r"(?<=^search\[)(?=<[racq]>)", re.IGNORECASE)


class WebShop(LiveEnvironment):
    signals = ("reward", *_PARTS)
    branching = "copy"  # Never fork: a child's copy of the Java machine hangs.
    global_random = False

    def __init__(
        self,
        view: str,
        /,
        *,
        path: str | Path | None = None,
        num_products: int | None = None,
        human_goals: bool = False,
        split: str = "all",
        max_steps: int = 100,
    ) -> None:
        if num_products not in tuple(_INDEXES):
            raise InvalidRequest("the option 'num_products' must be 100, 1000 or 100000; leave it out for all")
        if split not in tuple(_SPLITS):
            raise hints.unknown("split", str(split), _SPLITS)
        self._path, self._split, self.max_steps = path, split, max_steps
        self._options: dict[str, Any] = {
            "observation_mode": view,
            "num_products": num_products,
            "human_goals": human_goals,
        }

    def setup(self) -> None:
        with _CHECKOUT.loading(self._path) as root:
            index = root / "search_engine" / _INDEXES[self._options["num_products"]]
            if not any(index.glob("segments*")):
                raise InvalidRequest(f"{index} has no search index; make it with WebShop's setup.sh")
            from web_agent_site.envs import WebAgentTextEnv

            # The shop draws its prices, and the goals' limits on them, before it seeds the generator.
            callers = random.getstate()
            random.seed(0)
            try:
                self._template = WebAgentTextEnv(**self._options)
            finally:
                random.setstate(callers)
        goals = len(self._template.server.goals)
        self._goals = range(goals)[_SPLITS[self._split]]
        if not self._goals:
            raise InvalidRequest(f"the split {self._split!r} is empty, as these products have only {goals} goals")
        self.num_tasks = len(self._goals)

    def identity(self) -> object:
        shop, content = self._template.server, hashlib.sha256()
        for part in (shop.goals, shop.all_products, shop.product_prices.items()):
            for item in part:
                content.update(ascii(item).encode())
        return self._options, self._split, self.max_steps, content.digest()

    def example_actions(self) -> Sequence[str]:
        return "search[cotton shirt]", "search[table]", "click[next >]", "click[< prev]", "click[back to search]"

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        """Buying the product that the goal was made from, where a search finds it and that earns the whole reward."""
        goal = self._template.server.goals[self._goals[task]]
        options = goal["goal_options"]
        clicks = [goal["asin"], *(options.values() if isinstance(options, dict) else options), "buy now"]
        words = " ".join(re.findall(r"\w+", goal["name"]))
        actions = [f"search[{words}]", *(f"click[{click.lower()}]" for click in clicks)]
        visit = self._enter(task)
        return actions if math.isclose(sum(visit.step(action)[1] for action in actions), 1) else None

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._visit, self._steps = self._enter(task), 0
        return TimeStep(f"{_RULES}\n\n{self._visit.observation}", info=self._visit.get_available_actions())

    def step(self, action: Action) -> TimeStep[None]:
        visit = self._visit
        page, reward, bought, _ = visit.step(_BACK_DOOR.sub(" ", command_in(action.text)))
        self._steps += 1
        if not bought:
            success = False if self._steps == self.max_steps else None
            return TimeStep(page, success=success, info=visit.get_available_actions())
        parts = visit.server.user_sessions[visit.session]["verbose_info"]
        signals = [Signal("reward", RewardType.OUTCOME, float(reward))]
        signals += [
            Signal(name, RewardType.OUTCOME, float(parts[key]), weight=0.0)
            for name, key in _PARTS.items()
            if key in parts
        ]
        return TimeStep(page, rewards=SignalBundle(signals), terminated=True, success=math.isclose(reward, 1))

    def digest(self) -> object:
        return self._visit.browser.current_url  # It has the chosen options, which a page as text does not show.

    def snapshot(self) -> object:
        browser = self._visit.browser
        return self._visit.server.user_sessions, browser.current_url, browser.page_source, self._steps

    def restore(self, snapshot: Any) -> None:
        browser = self._visit.browser
        self._visit.server.user_sessions, browser.current_url, browser.page_source, self._steps = snapshot

    def _enter(self, task: int) -> Any:
        """A visit with its own table of sessions, which the shop would share between visits and never empty."""
        visit, shop = copy.copy(self._template), copy.copy(self._template.server)
        shop.user_sessions = {}
        visit.server, visit.browser = shop, type(visit.browser)(shop)
        visit.reset(session=self._goals[task])
        return visit
