from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from vestige.accounts.models import ApiKey, User
from vestige.workflow.access import api_keys


class KeyAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, ApiKey]:
        if (found := api_keys.find(key)) is None:
            raise AuthenticationFailed
        return found.user, found
