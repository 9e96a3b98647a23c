"""Console summaries, plots, tables, HTML reports and wandb workspaces."""
