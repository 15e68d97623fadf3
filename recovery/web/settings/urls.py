from django.urls import path

from recovery.web.settings import destinations, endpoints, notifications, tools

urlpatterns = [
    path("settings", destinations.settings_home, name="settings"),
    path("settings/destinations", destinations.destination_list, name="destinations"),
    path("settings/destinations/new-<slug:kind>", destinations.add_destination, name="add-destination"),
    path("settings/destinations/<slug:name>/change", destinations.change_destination, name="change-destination"),
    path("settings/destinations/<slug:name>/test", destinations.test_destination, name="test-destination"),
    path("settings/destinations/<slug:name>/manage", destinations.manage_destination, name="destination"),
    path(
        "settings/destinations/<slug:name>/switch/<slug:status>",
        destinations.switch_destination,
        name="switch-destination",
    ),
    path("settings/tools/<uuid:list_id>", tools.confirm_tools, name="tools"),
    path("settings/models", endpoints.model_list, name="models"),
    path("settings/models/new", endpoints.add_model, name="add-model"),
    path("settings/models/<slug:name>/change", endpoints.change_model, name="change-model"),
    path("settings/models/<slug:name>/test", endpoints.test_model, name="test-model"),
    path("settings/models/<slug:name>/manage", endpoints.manage_model, name="model"),
    path("settings/models/<slug:name>/switch/<slug:status>", endpoints.switch_model, name="switch-model"),
    path("settings/notifications", notifications.overview, name="notifications"),
    path("settings/notifications/new/<str:medium>", notifications.add, name="add-channel"),
    path("settings/notifications/<uuid:channel_id>", notifications.edit, name="edit-channel"),
    path("settings/notifications/<uuid:channel_id>/test", notifications.send_test, name="test-channel"),
    path("settings/notifications/<uuid:channel_id>/on", notifications.switch_on, name="switch-channel-on"),
    path("settings/notifications/<uuid:channel_id>/off", notifications.switch_off, name="switch-channel-off"),
    path("settings/notifications/<uuid:channel_id>/remove", notifications.remove, name="remove-channel"),
    path("settings/notifications/messages/<uuid:delivery_id>/retry", notifications.retry, name="retry-delivery"),
    path("settings/notifications/secret", notifications.webhook_secret, name="webhook-secret"),
    path("settings/notifications/heartbeat", notifications.set_heartbeat, name="set-heartbeat"),
    path("settings/notifications/heartbeat/stop", notifications.stop_heartbeat, name="stop-heartbeat"),
]
