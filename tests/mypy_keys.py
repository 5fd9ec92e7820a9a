"""A mypy plugin. mypy checks the key in `job["name"]`, but lets any pass in `job.get("name")` and `"name" in job`."""

from collections.abc import Callable

from mypy import errorcodes
from mypy.nodes import CallExpr, ComparisonExpr, Context, Expression, MemberExpr
from mypy.plugin import MethodContext, Plugin
from mypy.plugins.default import DefaultPlugin
from mypy.typeops import try_getting_str_literals
from mypy.types import Type, TypedDictType, flatten_nested_unions, get_proper_types


class KeysPlugin(Plugin):
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname not in ("typing.Mapping.get", "typing.Mapping.__contains__"):
            return None
        stock_hook = DefaultPlugin(self.options).get_method_hook(fullname)

        def hook(call: MethodContext) -> Type:
            if isinstance(call.type, TypedDictType) and call.args and call.args[0]:
                _check_key(call)
            return stock_hook(call) if stock_hook else call.default_return_type

        return hook


def _check_key(call: MethodContext) -> None:
    # mypy calls the hook for each member of a union, and it is enough that one of them has the key.
    holder = _holder_in(call.context)
    whole = call.api.get_expression_type(holder) if holder else call.type
    members = [each for each in get_proper_types(flatten_nested_unions([whole])) if isinstance(each, TypedDictType)]
    for key in try_getting_str_literals(call.args[0][0], call.arg_types[0][0]) or ():
        if members and not any(key in member.items for member in members):
            _report(call, f'TypedDict "{members[0].fallback.type.name}" has no key "{key}"')


def _report(call: MethodContext, message: str) -> None:
    """While mypy checks an `in`, it discards errors, since it may yet fall back on iteration."""
    errors = call.api.msg.errors
    watchers, errors._watchers = errors._watchers, []
    call.api.fail(message, call.context, code=errorcodes.TYPEDDICT_ITEM)
    errors._watchers = watchers


def _holder_in(context: Context) -> Expression | None:
    if isinstance(context, ComparisonExpr):
        return context.operands[-1]
    if isinstance(context, CallExpr) and isinstance(context.callee, MemberExpr):
        return context.callee.expr
    return None


def plugin(version: str) -> type[Plugin]:
    return KeysPlugin
