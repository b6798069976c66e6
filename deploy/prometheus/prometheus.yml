# The scrapes that the dashboard and the alerts expect.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hadoopwatch
    # Forecasts are seconds ahead, so a slower scrape misses most of them.
    scrape_interval: 5s
    static_configs:
      - targets: ["127.0.0.1:9751"]
  - job_name: hadoopwatch-agent
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:9752"]
