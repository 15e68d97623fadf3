"""`capyweb doctor`: what is wrong with this set-up, and how to mend it. It only reads."""
