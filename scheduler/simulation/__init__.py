"""The engine on a virtual clock: the library, and the questions that commands put to it."""
