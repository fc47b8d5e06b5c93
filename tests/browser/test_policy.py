from dashboard.headers import POLICY
from tests.support.browser import watch_for_breaches
from tests.support.waiting import until


def test_the_policy_stops_injected_markup_and_these_tests_would_notice(browser):
    breaches, headers = [], {"Content-Security-Policy": POLICY, "Content-Type": "text/html"}
    html = '<script>document.title = "ran"</script><p style="color: red">'
    with browser.new_context() as context:
        watch_for_breaches(context, breaches.append)
        context.route("**", lambda route: route.fulfill(body=html, headers=headers))
        page = context.new_page()
        page.goto("http://127.0.0.1/")  # Answered by the route above.
        until(lambda: page.title() or len(breaches) == 2)
        assert sorted(breach.split()[0] for breach in breaches) == ["script-src-elem", "style-src-attr"]
        assert page.title() == ""
