"""Lets NAVSIM's unmodified scripts find `agent=dawn_agent`. Every Hydra application imports this, so it stays light."""

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.search_path_plugin import SearchPathPlugin


class DawnAgentSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append(provider="dawn-agent", path="pkg://navsim_configs.devkit")
