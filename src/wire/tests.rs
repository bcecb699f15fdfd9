use proptest::prelude::*;
use tokio::net::{TcpListener, TcpStream};

use super::binary::{Arguments, Bindings};
use super::*;

#[tokio::test]
async fn packets_around_the_frame_size_arrive_whole() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (near, far) = tokio::join!(TcpStream::connect(listener.local_addr().unwrap()), listener.accept());
    let (_, mut writer) = PacketReader::pair(near.unwrap(), MAX_PACKET).unwrap();
    let (mut reader, _writer) = PacketReader::pair(far.unwrap().0, MAX_PACKET).unwrap();
    for length in [0, 1, 0xff_fffe, 0xff_ffff, 0x100_0000, 2 * 0xff_ffff, 5] {
        writer.sequence = 0;
        writer.packet(|out| out.extend(std::iter::repeat_n(length as u8, length)));
        tokio::try_join!(writer.flush(), reader.advance()).unwrap();
        assert!(reader.payload() == vec![length as u8; length] && reader.began_at_zero(), "{length}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(20_000))]

    /// Small bytes are the type codes and lengths that lead furthest into the decoders.
    #[test]
    fn no_payload_panics_a_decoder(payload in prop::collection::vec(prop_oneof![0..16u8, 244..=255u8, any::<u8>()], 0..60), count in 0..4usize) {
        let _ = (Outcome::parse(&payload), ColumnDefinition::parse(&payload), parse_error(&payload));
        let mut arguments = Arguments::default();
        if Bindings::default().bind(count, Fields(&payload), &mut arguments).is_some() {
            // What is passed on to a shard means the same.
            let mut again = Arguments::default();
            prop_assert!(Bindings::default().bind(count, Fields(&arguments.encoded), &mut again).is_some());
            prop_assert_eq!(&again.values, &arguments.values);
            arguments.values.iter().for_each(|value| value.write(&crate::sql::Syntax::PLAIN, &mut Vec::new()));
        }
    }
}
