"""Takes up a saved run from its trace: where it stopped, or as a fork from one of its steps."""

from typing import Any, Literal, cast

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig

from expseek.errors import InputError
from expseek.graph.wiring import Graph
from expseek.guidance.conclusion import check_can_abstain
from expseek.messages import calling_message, question_message
from expseek.records import Guidance, Step, no_conclusion, total_usage
from expseek.run import Agent, bands_for, now
from expseek.state import State, Update
from expseek.traces import Trace, new_run_id
from expseek.traces.format import plain_steps, setup_of


def forked(trace: Trace, at: int, guidance: Guidance | Literal["gate"] | None) -> Trace:
    """A new run of the first `at` steps. The last gets this guidance, or meets the gate again."""
    steps = trace["steps"]
    if not 1 <= at <= len(steps):
        has = f"steps 1 to {len(steps)}" if steps else "no steps"
        raise InputError(f"--at {at}: the run {trace['run_id']} has {has}")
    step, dropped = steps[at - 1].copy(), steps[at:]
    _forget_guide(step)
    if isinstance(guidance, str):
        step["gate"] = step["guidance"] = None
        node = "act" if _awaits_tools(step) else "observe"
    elif step["gate"] is None or _awaits_tools(step):
        raise InputError(f"step {at} never finished, so it can take no guidance")
    else:
        step["guidance"], node = guidance, "pause"
    unspent: Any = total_usage(*(each["usage"] for each in dropped))
    usage: Any = trace["usage"]
    return Trace(
        run_id=new_run_id(),
        run={**trace["run"], "started": now()},
        steps=[*steps[: at - 1], step],
        bands=trace.get("bands", {}),
        usage=cast(Any, {key: usage[key] - unspent[key] for key in unspent}),
        seconds=round(trace.get("seconds", 0) - sum(each["seconds"] for each in dropped), 3),
        node=node,
        setup=trace.get("setup", {}),
        forked_from=trace["run_id"],
        forked_at=at,
    )


def state_of(trace: Trace) -> Update:
    """The run as the graph's state would hold it."""
    state: Update = {**no_conclusion(), "seconds": 0.0, "bands": {}, **trace}
    state["briefing"] = trace["run"]["briefing"]
    state["steps"] = plain_steps(trace)
    return {key: state[key] for key in state.keys() & State.__annotations__}


def take_up(graph: Graph, agent: Agent, trace: Trace, thread: RunnableConfig, step: bool) -> None:
    """Loads an unfinished run into an empty thread, from which `graph.invoke(None)` goes on."""
    settings, run_id = agent.settings, trace["run_id"]
    _check_same_tools(trace, agent)
    agent.tools.check()
    run = trace["run"].copy()
    check_can_abstain(settings, run, agent.snapshot(run))
    state = state_of(trace)
    steps, bands, options = state["steps"], state["bands"], settings.run_options
    measured = next((each for each in steps if each["entropy"] is not None), None)
    if measured and any(options[name] != run["options"].get(name) for name in ("band", "method")):
        bands = bands_for(agent, run, measured)
    run["options"], run["seed"] = options, run["seed"] if settings.seed is None else settings.seed
    if agent.traces.size(run_id) == 0:
        agent.traces.save(trace)
    changes = {
        "run": run,
        "bands": bands,
        "setup": setup_of(settings, agent.tools.own_names),
        "error": None,
    }
    messages: list[AnyMessage] = [question_message(run["question"], run["images"])]
    if steps and _awaits_tools(steps[-1]):
        messages.append(calling_message(run_id, steps[-1]))
    state |= {"messages": messages, "run": run, "bands": bands, "stepping": step}
    state["trace_bytes"] = agent.traces.append(run_id, changes)
    graph.update_state(thread, state, as_node=trace["node"])


def _check_same_tools(trace: Trace, agent: Agent) -> None:
    """A trace has only their names: it never says what code to load."""
    used, given = trace.get("setup", {}).get("tool_names"), agent.tools.own_names
    if used is None and given is not None:
        raise InputError("the run used the built-in tools: drop --tools")
    if used != given:
        names = ", ".join(map(str, used or ())) or "none"
        raise InputError(f"the run used tools of your own ({names}): give the same with --tools")


def _forget_guide(step: Step) -> None:
    """A sentence is reread only once, and a guide's outage would leave the fork unscored."""
    step.pop("reading", None)
    step.pop("helper_failed", None)
    if step["notes"]:
        step["notes"], step["outage"] = [], step["status"] == "outage"


def _awaits_tools(step: Step) -> bool:
    return bool(step["tool_calls"]) and step["observation"] is None
