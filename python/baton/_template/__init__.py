"""A process that imports an actor's class once, and forks the processes that run it."""
