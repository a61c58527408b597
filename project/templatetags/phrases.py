from django import template

from project.phrases import translated

register = template.Library()
register.filter(translated)
