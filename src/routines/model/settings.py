"""Settings, and their defaults."""

import msgspec


class DaemonSettings(msgspec.Struct, frozen=True):
    enabled: bool = True


class SchedulerSettings(msgspec.Struct, frozen=True):
    enabled: bool = True
    max_agent_runs: int = 10
    max_command_runs: int = 1000


class HistorySettings(msgspec.Struct, frozen=True):
    max_runs: int = 1000
    max_size: str = "1GB"
    max_log_size: str = "10MB"


class ReadinessSettings(msgspec.Struct, frozen=True):
    probe: bool = True


class ServiceToggles(msgspec.Struct, frozen=True):
    scheduler: bool = True
    watcher: bool = True
    pruner: bool = True


class Settings(msgspec.Struct, frozen=True):
    daemon: DaemonSettings = DaemonSettings()
    scheduler: SchedulerSettings = SchedulerSettings()
    history: HistorySettings = HistorySettings()
    readiness: ReadinessSettings = ReadinessSettings()
    services: ServiceToggles = ServiceToggles()

    @property
    def scheduling(self) -> bool:
        return self.scheduler.enabled and self.services.scheduler
