"""A form for one level of settings, made from `Settings` itself. A field left empty inherits."""

import re
from enum import StrEnum
from typing import Any, Literal, get_args, get_origin

from django import forms
from django.utils.html import format_html
from pydantic import ValidationError

from lifecycle.core import settings
from lifecycle.core.settings import DEFAULTS, Settings
from lifecycle.core.states import ActivityKind
from lifecycle.levels import Levels
from lifecycle.models import Channel
from narration import platforms

_GROUPS = {
    "In the chat": ("progress", "reactions", "receipt", "label", "done_reaction", "command_text"),
    "Narration": ("narration", "utility_model"),
    "Replies": ("visible_replies", "withheld_context"),
    "Deadlines": (
        "stall_seconds",
        "tool_stall_seconds",
        "timeout_seconds",
        "loop_calls",
        "approval_seconds",
        "notify_timeout",
        "notify_subagents",
    ),
    "Budgets": ("turn_budget", "daily_budget"),
    "Activity": ("activity_channel", "activity_kinds", "activity_mention", "share_text"),
}
_UNGROUPED = tuple(name for name in Settings.model_fields if not any(name in names for names in _GROUPS.values()))
GROUPS = {**_GROUPS, "Other": _UNGROUPED} if _UNGROUPED else _GROUPS

_CHAT_PARTS = ("platform", "channel", "thread", "account")


class _OrNoneWidget(forms.MultiWidget):
    template_name = "admin/widgets/or_none.html"

    def decompress(self, value: Any) -> list[Any]:
        return [value, value is not None and not value]


class _OrNone(forms.MultiValueField):
    """A field with a None box, for a setting whose empty value differs from inheriting."""

    def __init__(self, field: forms.Field, nothing: Any) -> None:
        widget = _OrNoneWidget({"": field.widget, "none": forms.CheckboxInput()})
        super().__init__([field, forms.BooleanField(required=False)], widget=widget, required=False)
        self.nothing = nothing

    def compress(self, data_list: list[Any]) -> Any:
        value, none = data_list or (None, False)
        return value or (self.nothing if none else None)


class _ChatWidget(forms.MultiWidget):
    def decompress(self, value: Any) -> list[Any]:
        return [(value or {}).get(part, "") for part in _CHAT_PARTS]


class _Chat(forms.MultiValueField):
    def __init__(self) -> None:
        choices = [("", "Inherit"), *((name, name.capitalize()) for name in platforms.NAMES)]
        hints = {"channel": "Channel id", "thread": "Thread (optional)", "account": "Account (optional)"}
        widgets = {
            "platform": forms.Select({"aria-label": "Platform"}, choices),
            **{part: forms.TextInput({"placeholder": hint, "aria-label": hint}) for part, hint in hints.items()},
        }
        fields = [forms.CharField(required=False) for _ in _CHAT_PARTS]
        super().__init__(fields, widget=_ChatWidget(widgets), required=False)  # type: ignore[arg-type]

    def compress(self, data_list: list[str]) -> dict[str, str] | None:
        chat = {part: value for part, value in zip(_CHAT_PARTS, data_list, strict=False) if value}
        if chat and not ("platform" in chat and "channel" in chat):
            raise forms.ValidationError("Give both a platform and a channel id, or empty every box to inherit.")
        return chat or None


def _field(name: str) -> forms.Field:
    kind = Settings.model_fields[name].annotation
    if kind is bool:
        choices = [("", "Inherit"), ("True", "On"), ("False", "Off")]
        return forms.TypedChoiceField(
            choices=choices, coerce=lambda value: str(value) == "True", empty_value=None, required=False
        )
    if get_origin(kind) is Literal:
        choices = [("", "Inherit"), *((value, value) for value in get_args(kind))]
        return forms.TypedChoiceField(choices=choices, empty_value=None, required=False)
    if kind in (float, int) or name in _GROUPS["Budgets"]:
        return forms.FloatField(required=False, widget=forms.NumberInput({"placeholder": "Inherit", "step": "any"}))
    if name == "activity_channel":
        return _Chat()
    if name == "activity_kinds":
        return _OrNone(kinds_field(), [])
    text = forms.CharField(required=False, empty_value=None, widget=forms.TextInput({"placeholder": "Inherit"}))
    return _OrNone(text, "") if kind is str else text


def kinds_field(kinds: type[StrEnum] = ActivityKind, **options: Any) -> forms.Field:
    choices = [(kind.value, kind.value) for kind in kinds]
    widget = forms.CheckboxSelectMultiple({"class": "kinds"})
    return forms.MultipleChoiceField(choices=choices, widget=widget, required=False, **options)


def describe(value: Any) -> str:
    match value:
        case bool():
            return "on" if value else "off"
        case float():
            return f"{value:.10g}"
        case {"platform": platform, "channel": channel}:
            return f"{platform} {channel}"
        case [_, *_]:
            return ", ".join(value)
    return str(value or "none")


def known_platforms() -> list[str]:
    """Those that we can post to, and any other that a source has reported a chat on."""
    return sorted({*platforms.NAMES, *Channel.objects.exclude(key="").values_list("platform", flat=True).distinct()})


def _initial(field: forms.Field, value: Any) -> Any:
    if isinstance(field.widget, forms.MultiWidget):  # which would take a list for one value in each box
        return field.widget.decompress(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _LevelForm(forms.ModelForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        level: Channel = self.instance
        if "key" in self.fields:  # a new channel
            self.fields["key"].required = True
            self.fields["key"].help_text = "To set a whole platform, choose it in the list of channels."
            choices = [("", "Choose one"), *((name, name.capitalize()) for name in known_platforms())]
            self.fields["platform"].widget = forms.Select(choices=choices)
        above = [row for row in Levels().chain(level.platform, level.key) if row.pk != level.pk]
        for name, about in Settings.model_fields.items():
            origin = next((row for row in reversed(above) if name in row.overrides), None)
            inherited = origin.overrides[name] if origin else getattr(DEFAULTS, name)
            own = level.overrides.get(name)
            self.initial[name] = _initial(self.fields[name], own)
            self.fields[name].help_text = format_html(
                '{} <span class="origin">{} <b>{}</b> from {}.</span>',
                re.sub("`(.+?)`", r"“\1”", about.description or "").removesuffix(" Empty for none."),
                "Inherits" if own is None else "Set here, instead of",
                describe(inherited),
                origin.level_name if origin else "the built-in defaults",
            )

    @property
    def changes(self) -> dict[str, Any]:
        edited = Settings.model_fields.keys() & self.changed_data
        return {name: value for name, value in self.cleaned_data.items() if name in edited}

    def clean_platform(self) -> str:
        platform, known = str(self.cleaned_data["platform"]).lower(), known_platforms()
        if platform not in known:
            raise forms.ValidationError(f"A channel needs its platform, which is one of: {', '.join(known)}.")
        return platform

    def clean(self) -> dict[str, Any] | None:
        for name, field in self.fields.items():
            if isinstance(field, _OrNone):
                (_, was_ticked), (_, is_ticked) = self.initial[name], self[name].data
                if is_ticked and not was_ticked:  # a newly ticked None overrides the field beside it
                    self.cleaned_data[name] = field.nothing
        try:
            settings.patched({}, self.changes)
        except ValidationError as error:
            for fault in error.errors():
                self.add_error(str(fault["loc"][0]), f"{fault['msg']}.")
        return super().clean()


LevelForm = type("LevelForm", (_LevelForm,), {name: _field(name) for name in Settings.model_fields})
