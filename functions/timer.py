"""The timer trigger."""

import logging

import azure.functions as func

from functions import current_app
from lakefall.core.clock import now
from lakefall.core.logs import log

blueprint = func.Blueprint()  # type: ignore[no-untyped-call]


@blueprint.timer_trigger(arg_name="timer", schedule="0 * * * * *", use_monitor=False)
def tick(timer: func.TimerRequest) -> None:
    try:
        from lakefall.azure.timer import on_timer

        on_timer(current_app(), now())
    except Exception as error:
        log("timer_failed", logging.ERROR, error)
