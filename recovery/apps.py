from django.apps import AppConfig


class RecoveryConfig(AppConfig):
    name = "recovery"

    def ready(self) -> None:
        from recovery.agent import planning
        from recovery.books import schedules
        from recovery.engine import ports
        from recovery.notify import outbox

        ports.planning, ports.outbox, ports.comparisons = planning, outbox, schedules
