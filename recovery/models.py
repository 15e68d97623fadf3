"""Where Django finds this app's models. Each is defined beside the code that uses it."""

# ruff: noqa: F401

import recovery.agent.dialogue.models
import recovery.agent.escalation.models
import recovery.agent.models
import recovery.agent.workspace.models
import recovery.listing.models
import recovery.notify.models
import recovery.questions.models
import recovery.reconcile.books.models
import recovery.runtime.models
import recovery.skills.models
import recovery.twins.models
