"""One file for each subject. A route's name and docstring are its id and description in the OpenAPI document."""
