use hadoopwatch_tests::daemons::eventually;
use hadoopwatch_tests::feeder::{HOSTILE, Shuffle, agents, feed};
use xtask::browser::Browser;
use xtask::shell::target;

use crate::{controller, start_job};

/// It leaves a screenshot of each state in target/tmp.
#[test]
#[ignore = "needs Chromium"]
fn the_page_goes_from_empty_through_busy_and_a_thousand_hosts_to_disconnected() {
    let controller = controller("--optimizer dry-run");
    let browser = Browser::open(&format!("http://{}", controller.address("metrics on"))).unwrap();
    let value = |expression: &str| browser.evaluate(expression).unwrap();
    let shows = |words: &str| eventually(words, || value("document.body.innerText").as_str().unwrap().contains(words));
    let count = |selector: &str| value(&format!("document.querySelectorAll('{selector}').length")).as_u64().unwrap();
    let keep = |state: &str| browser.screenshot(&target().join(format!("tmp/page-{state}.png"))).unwrap();
    shows("No agent has connected");
    keep("empty");

    start_job(&controller);
    shows("its job is 1 of 1");
    eventually("the fetches", || count("#timeline .sending") == 1 && count("#accuracy td") > 0);
    assert_eq!((count("#heatmap .cell"), count("#timeline .lead"), count("img")), (12, 4, 0));
    assert_eq!(value("document.querySelector('#jobs td:nth-child(2)').textContent"), HOSTILE);
    keep("busy");

    controller.ask("optimizer off");
    let jobs =
        (0..25).map(|job| Shuffle { job: format!("job_2_{job:04}"), hosts: 38 * job..38 * job + 50 - job % 7 * 5 });
    feed(&controller.url(), agents(1000).into_iter().chain(jobs.flat_map(|job| job.forecast("nightly report"))));
    shows("24 busiest");
    eventually("every agent", || count(".lamps span") == 1000);
    assert!(count("#heatmap .cell") <= 25 * 25);
    assert_eq!(value("document.body.scrollWidth <= innerWidth && document.body.scrollHeight < 1600"), true);
    browser.click("#by option[value=rack]").unwrap();
    eventually("the racks", || count("#heatmap .opens") > 0);
    keep("thousand-hosts");
    eventually("a click on a rack", || browser.click("#heatmap .opens").is_ok());
    shows("/zone0/rack0 only");
    eventually("a click on a job", || browser.click("#jobs tr:last-child").is_ok());
    eventually("that job", || count("#jobs tr:last-child.chosen") == 1);
    assert_eq!(browser.errors().unwrap(), [""; 0]);
    assert_eq!(
        value("performance.getEntriesByType('resource').every((one) => one.name.startsWith(location.origin))"),
        true
    );

    drop(controller);
    shows("Disconnected, and trying again. This is from");
    keep("disconnected");
}
