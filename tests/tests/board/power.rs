//! What is switched on, for how long, and recovery when it cannot be switched off.

use super::*;

fn control(pi: &Pi) -> String {
    std::fs::read_to_string(pi.path(&Setup::PI_3_WITH_KMS.power_control())).unwrap()
}

#[test]
fn listing_devices_changes_nothing() {
    for (setup, user, route) in ROUTES {
        let pi = Pi::new(setup);
        let device = Device::vc4(pi.process(user), route).unwrap();
        assert_eq!(device.info().clock_mhz, 300);
        let is_question =
            |event: &Event| matches!(event, Event::Ioctl(_, words) if [0x10006, 0x30004].contains(&words[2]));
        assert!(pi.chip().events.iter().all(is_question));
    }
}

#[test]
fn an_idle_gpu_is_left_as_it_was() {
    for (setup, user, route) in ROUTES {
        for counts_users in [true, false] {
            let pi = Pi::new(Setup { counts_users, ..setup });
            let contexts = [(); 2].map(|()| open(&pi, user, route).unwrap());
            for context in &contexts {
                squares(context).unwrap();
                assert!(!setup.has_overlay || control(&pi) == "auto");
                eventually(|| !pi.chip().has_power());
            }
        }
    }
    let pi = Pi::new(Setup::PI_3_WITH_KMS);
    pi.process(User::Root).set(&Setup::PI_3_WITH_KMS.power_control(), "on").unwrap();
    squares(&open(&pi, User::Root, ANY).unwrap()).unwrap();
    assert_eq!((control(&pi).as_str(), pi.chip().vpm_base()), ("on", 0));
}

#[test]
fn the_gpu_comes_back_after_a_hang_or_a_power_cut() {
    for ((setup, user, route), counts_users) in
        ROUTES.into_iter().zip([true; 5]).chain([(ROUTES[2], false), (ROUTES[4], false)])
    {
        let pi = Pi::new(Setup { counts_users, ..setup });
        pi.chip().users = 3 * u32::from(counts_users && !setup.has_overlay);
        let others = pi.chip().users;
        let context = open(&pi, user, route).unwrap();
        for mishap in [Mishap::Hang, Mishap::PowerCut] {
            pi.chip().mishap = Some(mishap);
            fails(squares(&context), "the GPU has been reset");
            assert!(!pi.chip().is_running_away());
            squares(&context).unwrap();
        }
        eventually(|| pi.chip().users == others);
        squares(&context).unwrap();
        pi.chip().users = 0;
        squares(&context).unwrap();
    }
}

#[test]
fn a_slow_kernel_that_no_reset_reaches_is_waited_for() {
    for (setup, user, route) in [ROUTES[1], ROUTES[2]] {
        let pi = Pi::new(setup);
        let context = open(&pi, user, route).unwrap();
        pi.chip().is_power_pinned = true;
        pi.chip().mishap = Some(Mishap::Slow);
        fails(squares(&context), "the GPU has been reset");
        assert!(!pi.chip().is_running_away());
        squares(&context).unwrap();
    }
}

#[test]
fn the_vpm_is_reserved_even_after_graphics() {
    let pi = Pi::new(Setup::PI_3_WITH_KMS);
    let context = open(&pi, User::Root, ANY).unwrap();
    pi.chip().is_power_pinned = true;
    pi.chip().shade_vertices();
    fails(squares(&context), "does not let its VPM be reserved");
    pi.process(User::Root).set(&Setup::PI_3_WITH_KMS.power_control(), "on").unwrap();
    pi.chip().is_power_pinned = false;
    squares(&context).unwrap();
}

#[test]
fn linux_gets_its_power_setting_back_after_a_kill() {
    let (setup, user, route) = ROUTES[0];
    let pi = Pi::new(setup);
    kill_during_a_piece(&pi, user, route);
    eventually(|| control(&pi).trim_end() == "auto");
}
