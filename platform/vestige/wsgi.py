from django.core.wsgi import get_wsgi_application

from vestige.startup import configure

configure()
application = get_wsgi_application()
