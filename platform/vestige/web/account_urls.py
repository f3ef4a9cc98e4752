"""Only those of django-allauth's pages that have a use here."""

from allauth.account import views as account
from allauth.socialaccount import views as social
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import include, path

from vestige.web import accounts, api_keys

_PROVIDER = "sign-in/<slug:provider_id>"

urlpatterns = [
    path("sign-in/", account.login, name="account_login"),
    path("sign-in/cancelled/", social.login_cancelled, name="socialaccount_login_cancelled"),
    path("sign-in/closed/", account.account_inactive, name="account_inactive"),
    path(f"{_PROVIDER}/", oidc.login, name="openid_connect_login"),
    path(f"{_PROVIDER}/callback/", oidc.callback, name="openid_connect_callback"),
    path("sign-out/", account.logout, name="account_logout"),
    path("invitation/<int:user_id>/<slug:token>/", accounts.accept_invitation, name="invitation"),
    path("account/", accounts.account, name="account"),
    path("account/password/", account.password_change, name="account_change_password"),
    path("account/password/set/", account.password_set, name="account_set_password"),
    path("account/confirm/", account.reauthenticate, name="account_reauthenticate"),
    path("account/second-factor/", include("allauth.mfa.urls")),
    path("settings/api-keys/", api_keys.key_list, name="api-keys"),
    path("settings/api-keys/own/", api_keys.issue_own, name="api-key-own"),
    path("settings/api-keys/system/", api_keys.issue_for_system, name="api-key-system"),
    path("settings/api-keys/<int:key_id>/revoke/", api_keys.revoke, name="api-key-revoke"),
    path("settings/team/", accounts.team_list, name="team"),
    path("settings/team/invite/", accounts.invite, name="team-invite"),
    path("settings/team/<int:user_id>/", accounts.change, name="team-change"),
    path("settings/team/<int:user_id>/reset/", accounts.reset, name="team-reset"),
]
