"""The shipped Hydra configuration: experiments and groups."""
