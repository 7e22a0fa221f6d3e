_target_: dawn_agent.runs.agents.Human
