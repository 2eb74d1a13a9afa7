"""Opponents for the tests and the sweep."""

import random
import re


def moves_in(view):
    """What is in brackets in the last message that has any, or in all of them after a refused move."""
    messages = re.split(r"\[(?:GAME|Player \d+)\]", view)
    recent = [message for message in messages if "[" in message][-1:]
    return re.findall(r"\[[^][]+\]", " ".join(messages if "invalid" in messages[-1] else recent)) or ["[0]"]


def imitator(view):
    """Plays any game, badly."""
    return random.choice(moves_in(view.rpartition("possible actions:")[2])).replace(" X]", " 1]")


def first_listed(view):
    return f"<think>my secret plan</think>{moves_in(view)[0]}"


def passing(view):
    return "pass"


def mute(view):
    return None
