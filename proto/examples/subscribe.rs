//! Prints each shuffle flow that is yet to start, as soon as it is forecast.
//!
//! `cargo run --example subscribe http://127.0.0.1:9750`

use hadoopwatch_proto::views_client::ViewsClient;
use hadoopwatch_proto::{Cells, Kind, Question, State, View};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give the controller's URL")?;
    let (kinds, states) = (vec![Kind::Shuffle.into()], vec![State::Forecast.into()]);
    let question = Question { view: View::Flows.into(), kinds, states, ..Question::default() };
    let mut rounds = ViewsClient::connect(url).await?.subscribe(question).await?.into_inner();
    while let Some(round) = rounds.message().await? {
        for change in round.changes {
            match change.row.and_then(|row| row.cells) {
                Some(Cells::Flow(flow)) => {
                    println!(
                        "{:?}: {} bytes, {:?} to {:?}",
                        flow.id,
                        flow.forecast_bytes,
                        flow.src_host(),
                        flow.dst_host()
                    );
                }
                _ => println!("{:?} has begun, or is withdrawn", change.key),
            }
        }
    }
    Ok(())
}
