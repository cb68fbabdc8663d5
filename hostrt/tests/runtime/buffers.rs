use std::sync::mpsc::channel;

use quadrille_hostrt::{Buffer, Error, Rect};

use crate::context;

#[test]
fn sub_buffers_share_memory_and_keep_their_bounds() {
    let whole = Buffer::new(&context(), 512).unwrap();
    let part = whole.sub_buffer(128, 8).unwrap();
    part.fill(2, 4, &[1, 2]).unwrap();
    assert_eq!(whole.to_vec::<u8>().unwrap()[128..136], [0, 0, 1, 2, 1, 2, 0, 0]);
    assert_eq!(part.write(6, &[0; 3]), Err(Error::OutOfBounds));
    assert_eq!(whole.sub_buffer(64, 8).err(), Some(Error::Misaligned));
    assert_eq!(whole.sub_buffer(384, 129).err(), Some(Error::OutOfBounds));
}

#[test]
fn copies_within_one_allocation_must_not_overlap() {
    let whole = Buffer::from_slice(&context(), &Vec::from_iter(0..=255u8)).unwrap();
    let upper = whole.sub_buffer(128, 128).unwrap();
    let columns = |x, y| Rect::new([x, y, 0], [2, 2, 1], 8, 0).unwrap();
    assert_eq!(upper.copy_rect(columns(0, 0), &whole, columns(1, 16)), Err(Error::Overlap));
    upper.copy_rect(columns(0, 0), &whole, columns(2, 16)).unwrap();
    assert_eq!(upper.to_vec::<u8>().unwrap()[..11], [130, 131, 130, 131, 132, 133, 134, 135, 138, 139, 138]);
}

#[test]
fn freed_memory_comes_back_whole_and_zeroed() {
    let context = context();
    let largest = context.device().info().max_allocation as usize;
    let pieces: Vec<_> = std::iter::from_fn(|| Buffer::new(&context, largest / 16).ok()).collect();
    assert!(matches!(Buffer::new(&context, largest), Err(Error::OutOfMemory(_))));
    pieces[0].write(0, &[1; 100]).unwrap();
    drop(pieces);
    let mut start = [1; 100];
    Buffer::new(&context, largest).unwrap().read(0, &mut start).unwrap();
    assert_eq!(start, [0; 100]);
}

#[test]
fn drop_hooks_run_in_reverse_after_the_last_user() {
    let (sender, calls) = channel();
    let hook = |number| {
        let sender = sender.clone();
        move || sender.send(number).unwrap()
    };
    let whole = Buffer::new(&context(), 256).unwrap();
    let part = whole.sub_buffer(0, 1).unwrap();
    whole.context().on_drop(hook(4));
    whole.on_drop(hook(3));
    whole.on_drop(hook(2));
    part.on_drop(hook(1));
    drop(whole);
    assert_eq!(calls.try_iter().count(), 0);
    drop(part);
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [1, 2, 3, 4]);
}
