from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from vestige.accounts.models import User
from vestige.accounts.services import user_for_key


class KeyAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        user = user_for_key(key)
        if user is None:
            raise AuthenticationFailed("The API key is unknown, or has been replaced.")
        return user, None
