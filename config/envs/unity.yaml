# A Unity ML-Agents scene; see docs/unity.md. With neither `path` nor `editor`, marl's own
# stand-in player hosts skirmish.
env: unity
batch_size_run: 1  # builds to run at once; each may hold many training areas
obs_agent_id: False  # the game gives a model no agent id, so one model can serve the whole team

# env_args:
#   path: builds/MyGame.x86_64
#   args: ["--level", "2"]
#   editor: True                # in place of `path`: press Play when asked
#   no_graphics: True           # faster, but cameras see nothing
#   learning_time_scale: 20
#   test_time_scale: 1          # to watch the tests in real time
#   behaviour: Healer,Tank      # which to train, if the scene has several
#   team_size: 4                # if some agents appear or decide later than the rest
#   ungrouped: team             # if the team has no SimpleMultiAgentGroup
